import js from "@eslint/js";
import globals from "globals";

const ours = { hutch: "readonly", htmx: "readonly", Terminal: "readonly", FitAddon: "readonly" };

export default [
  { ignores: ["static/lib/"] },
  js.configs.recommended,
  { files: ["static/**"], languageOptions: { globals: { ...globals.browser, ...ours } } },
];
