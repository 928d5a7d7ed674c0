// The theme is the system's, until the reader picks the other.

import { part } from "./dom.js";

const KEY = "abi-console-theme";
const system = matchMedia("(prefers-color-scheme: dark)");
const button = part("#theme");
const { dataset } = document.documentElement;

const isDark = () => (dataset.theme ? dataset.theme === "dark" : system.matches);
const showState = () => (button.ariaPressed = String(isDark()));

/** @param {(storage: Storage) => void} use */
function withStorage(use) {
  try {
    use(localStorage);
  } catch {
    // Where storage is blocked, the choice lasts until the page is closed.
  }
}

withStorage((storage) => (dataset.theme = storage.getItem(KEY) ?? ""));
showState();
system.addEventListener("change", showState);
button.addEventListener("click", () => {
  const dark = !isDark();
  const theme = dark === system.matches ? "" : dark ? "dark" : "light";
  dataset.theme = theme;
  withStorage((storage) => storage.setItem(KEY, theme));
  showState();
});
