// Turns figures into text. Amounts are decimal strings or BigInts throughout, so that no digit is lost.

/** The most decimals that any amount has. */
const SCALE = 18;

export const NONE = "–";

/** @param {string} whole */
const grouped = (whole) => whole.replace(/\B(?=(\d{3})+$)/g, ",");

/** @param {string | number} value */
export const count = (value) => grouped(String(value));

/**
 * @param {string | number} value
 * @param {string} noun
 */
export const counted = (value, noun) => `${count(value)} ${noun}${String(value) === "1" ? "" : "s"}`;

/**
 * Every digit of an amount, with at least two decimals.
 * @param {string} amount
 */
export function exact(amount) {
  const [whole, fraction = ""] = amount.split(".");
  return `${grouped(whole)}.${fraction.replace(/0+$/, "").padEnd(2, "0")}`;
}

/**
 * An amount that is cut after six significant decimals, for those that have eighteen.
 * @param {string} amount
 */
export const brief = (amount) => exact(amount.match(/^0\.0*\d{0,6}|^\d+(\.\d{0,6})?/)?.[0] ?? amount);

/**
 * @param {string | bigint} atomic
 * @param {number} decimals
 */
export function fromAtomic(atomic, decimals) {
  const digits = String(atomic).padStart(decimals + 1, "0");
  const point = digits.length - decimals;
  return `${digits.slice(0, point)}.${digits.slice(point)}`;
}

/** @param {string} amount */
function scaled(amount) {
  const [whole, fraction = ""] = amount.split(".");
  return BigInt(whole + fraction.padEnd(SCALE, "0"));
}

/** @param {string[]} amounts */
export const sum = (amounts) => fromAtomic(amounts.map(scaled).reduce((a, b) => a + b, 0n), SCALE);

/**
 * Rounds down, so that only a perfect record reads 100%.
 * @param {string | number | null} share From 0 to 1.
 */
export const percent = (share) => (share === null ? NONE : `${Math.floor(Number(share) * 1000 + 1e-6) / 10}%`);

/** @param {string | number | null} value */
export const milliseconds = (value) => (value === null ? NONE : `${count(value)} ms`);

/**
 * "AWAITING_PAYMENT" as "Awaiting payment".
 * @param {string} code
 */
export const words = (code) => code.charAt(0).toUpperCase() + code.slice(1).toLowerCase().replace(/[_-]/g, " ");

/** @param {Intl.DateTimeFormatOptions} options */
function dates(options) {
  const format = new Intl.DateTimeFormat("en-US", { hourCycle: "h23", ...options });
  return (/** @type {string | number} */ seconds) => format.format(Number(seconds) * 1000);
}

/** Series go by UTC day. Every other time is the reader's own. */
export const utcDay = dates({ month: "short", day: "numeric", timeZone: "UTC" });
export const minute = dates({ month: "short", day: "numeric", hour: "2-digit", minute: "2-digit" });
export const second = dates({ month: "short", day: "numeric", hour: "2-digit", minute: "2-digit", second: "2-digit" });
export const clock = dates({ hour: "2-digit", minute: "2-digit", second: "2-digit" });
export const inFull = dates({ dateStyle: "medium", timeStyle: "long" });
