// Customers who arrive at a steady rate, however long the earlier ones take.

/**
 * @param {(() => Promise<void>)[]} customers They take turns.
 * @param {number} perSecond
 * @returns {() => Promise<{ served: number, failures: Record<string, number> }>} Lets no more in, and waits for the rest.
 */
export function startTraffic(customers, perSecond) {
  /** @type {Promise<unknown>[]} */
  const visits = [];
  /** @type {Record<string, number>} */
  const failures = {};
  let served = 0;

  const timer = setInterval(() => {
    const customer = customers[visits.length % customers.length];
    const fail = (/** @type {Error} */ { message, cause = "" }) => {
      const failure = `${customer.name}: ${message} ${cause}`.replace(/\w{32,}/g, "*");
      failures[failure] = (failures[failure] ?? 0) + 1;
    };
    visits.push(customer().then(() => served++, fail));
  }, 1000 / perSecond).unref();

  return async () => {
    clearInterval(timer);
    await Promise.all(visits);
    return { served, failures };
  };
}
