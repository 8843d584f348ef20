import js from "@eslint/js";
import typescript from "typescript-eslint";

export default [{ ignores: [".venv/", "generators/"] }, js.configs.recommended, ...typescript.configs.strict];
