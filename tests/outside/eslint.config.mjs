import js from "@eslint/js";
import globals from "globals";

// ESLint reads nothing above its working folder, so the console is linted from the repository's root.
const CONSOLE = ["abi-http/console/*.js"];
const MARKUP = ["innerHTML", "outerHTML", "insertAdjacentHTML", "setHTMLUnsafe", "createContextualFragment", "srcdoc"];

export default [
  js.configs.recommended,
  { ignores: CONSOLE, languageOptions: { globals: globals.nodeBuiltin } },
  {
    files: CONSOLE,
    languageOptions: { globals: globals.browser },
    rules: {
      "no-restricted-properties": ["error", ...MARKUP.map((property) => ({ property, message: "Strangers' words stay text." }))],
    },
  },
];
