import js from "@eslint/js";
import globals from "globals";

export default [
  { ignores: ["**/vendor/", ".venv/", ".drivers/", "build/", "dist/", "app/web/built/"] },
  js.configs.recommended,
  {
    languageOptions: { globals: globals.browser },
    rules: { eqeqeq: ["error", "smart"], "no-var": "error", "prefer-const": "error" },
  },
  { files: ["scripts/**", "examples/playwright/**"], languageOptions: { globals: globals.node } },
  {
    files: ["tests/**", "benchmarks/**", "examples/**"],
    languageOptions: { globals: { MLGraphBuilder: "readonly", MLContext: "readonly" } },
  },
];
