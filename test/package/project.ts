import { readFileSync, realpathSync } from 'node:fs';
import { join, relative } from 'node:path';
import type { Major } from './majors.js';
import { CHECKOUT, userEnvironment, WorkingDirectory } from './workspace.js';

const DECORATORS = { target: 'es2022', experimentalDecorators: true, emitDecoratorMetadata: true };
const RESOLUTIONS = {
  node10: { module: 'commonjs', moduleResolution: 'node10' },
  nodenext: { module: 'nodenext', moduleResolution: 'nodenext' },
};

export interface ModuleConfig {
  readonly format: 'commonjs' | 'module';
  readonly resolution: keyof typeof RESOLUTIONS;
}

/** Parses the JSON report of jest or vitest. `testCountByFile` includes skipped tests, and has paths relative to `root`. */
export function parseTestCounts(report: string, root: string) {
  const { testResults, numPendingTests, numTodoTests } = JSON.parse(report);
  const testCountByFile = Object.fromEntries(
    testResults.map(({ name, assertionResults }) => [relative(realpathSync(root), name), assertionResults.length]),
  );
  return { testCountByFile, skippedCount: numPendingTests + numTodoTests };
}

/** A user's project on one Nest major. */
export class Project extends WorkingDirectory {
  constructor(
    path: string,
    private readonly major: Major,
  ) {
    super(path, { ...userEnvironment, NEST_MAJOR: String(major.nest) });
    this.write('package.json', { private: true, type: major.format });
  }

  async runNode(...args: string[]) {
    return JSON.parse(await this.run('node', ...args));
  }

  /** Compiles `directory` with the project's TypeScript. Returns the errors, except those inside other packages. */
  async compile(directory: string, { format, resolution }: ModuleConfig) {
    const deprecations = this.major.typescript.startsWith('6') && { ignoreDeprecations: '6.0' };
    const options = { strict: true, skipLibCheck: false, esModuleInterop: true, types: ['node'], ...deprecations };
    this.write(`${directory}/package.json`, { type: format });
    this.write(`${directory}/tsconfig.json`, {
      compilerOptions: { ...DECORATORS, ...RESOLUTIONS[resolution], ...options },
    });
    try {
      await this.run('node', 'node_modules/typescript/bin/tsc', '--project', directory, '--pretty', 'false');
      return [];
    } catch (error: any) {
      const errors: string[] = error.stdout.match(/^.*error TS.*/gm) ?? [error.message];
      return errors.filter((line) => !/^node_modules\/(?!nestjs-safe-retry\/)/.test(line));
    }
  }

  /** Runs the checkout's jest on this project, and returns the test counts. Rejects if a test fails. */
  async runJest(config: object, { format = this.major.format, requiresEsm = false } = {}) {
    const useESM = format === 'module';
    const module = useESM ? 'esnext' : 'commonjs';
    const tsconfig = {
      ...DECORATORS,
      module,
      moduleResolution: 'bundler',
      isolatedModules: true,
      esModuleInterop: true,
      rootDir: '.',
    };
    this.write('tsconfig.json', { compilerOptions: tsconfig });
    this.write('jest.config.json', {
      transform: { '\\.ts$': [join(CHECKOUT, 'node_modules/ts-jest'), { useESM }] },
      extensionsToTreatAsEsm: useESM ? ['.ts'] : [],
      cacheDirectory: '<rootDir>/node_modules/.cache',
      ...config,
    });
    const jestArguments = [
      join(CHECKOUT, 'node_modules/jest/bin/jest.js'),
      '--runInBand',
      '--json',
      '--outputFile=result.json',
    ];
    // A user's CommonJS project has no such flag, and then an ESM-only dependency of the library fails to load.
    await this.run('node', ...(useESM || requiresEsm ? ['--experimental-vm-modules'] : []), ...jestArguments);
    return this.readTestCounts();
  }

  async runVitest(test: object) {
    this.write('tsconfig.json', { compilerOptions: DECORATORS });
    this.write('vitest.config.js', `export default ${JSON.stringify({ test: { globals: true, ...test } })};`);
    await this.run('npx', 'vitest', 'run', '--reporter=default', '--reporter=json', '--outputFile=result.json');
    return this.readTestCounts();
  }

  private readTestCounts() {
    return parseTestCounts(readFileSync(join(this.path, 'result.json'), 'utf8'), this.path);
  }
}
