import js from "@eslint/js";
import { defineConfig, globalIgnores } from "eslint/config";
import typescript from "typescript-eslint";

export default defineConfig(globalIgnores([".ponder", "ponder-env.d.ts"]), js.configs.recommended, {
  files: ["**/*.ts"],
  extends: [typescript.configs.recommendedTypeChecked],
  languageOptions: { parserOptions: { projectService: true } },
});
