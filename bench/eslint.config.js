import plugin from '@typescript-eslint/eslint-plugin';
import { defineConfig } from 'eslint/config';
import root from '../eslint.config.js';

// Linting must work before the peers are installed. `npm run bench:build` checks the types.
export default defineConfig(root, plugin.configs['flat/disable-type-checked']);
