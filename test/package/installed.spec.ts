import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, it, jest } from '@jest/globals';
import { getBasePackages, ENTRY_POINTS, MAJORS, OPTIONAL_PEERS, getAdditionalPackages } from './majors.js';
import { type ModuleConfig, parseTestCounts, Project } from './project.js';
import { CHECKOUT, packCopy, WorkingDirectory } from './workspace.js';

jest.setTimeout(600_000);

const MODULE_CONFIGS: ModuleConfig[] = [
  { format: 'commonjs', resolution: 'node10' },
  { format: 'commonjs', resolution: 'nodenext' },
  { format: 'module', resolution: 'nodenext' },
];

/** The number of tests in each suite that use `itSinceNest(11)`. */
const SKIPPED_ON_NEST_10 = { 'test/nest': 0, 'test/terminus': 0, 'test/testing': 0, 'test/otel': 0, 'test/server': 3 };

/** Each Nest major needs its own GraphQL server packages, so the tests that use those run only in the checkout. */
const EXCLUDED_SPECS = 'graphql.integration';

let workspace: WorkingDirectory, packed: Awaited<ReturnType<typeof packCopy>>;

beforeAll(async () => {
  workspace = WorkingDirectory.createTemporary();
  packed = await packCopy(workspace);
});
afterAll(() => workspace.remove());

const testCountsBySuite = new Map();

/** Returns the number of tests that each file of `suite` defines in the checkout, without running them. */
function collectTestCounts(suite) {
  return testCountsBySuite.getOrInsertComputed(suite, async () => {
    const args = [
      'run',
      '--silent',
      'jest',
      '--',
      '--collectTests',
      '--json',
      `${suite}/`,
      '--testPathIgnorePatterns',
      EXCLUDED_SPECS,
    ];
    return parseTestCounts(await new WorkingDirectory(CHECKOUT).run('npm', ...args), CHECKOUT).testCountByFile;
  });
}

async function expectWorkingApplication(project: Project, moduleConfig: ModuleConfig) {
  const directory = `app-${moduleConfig.format}-${moduleConfig.resolution}`;
  project.copy('test/package/project/app', directory);
  expect(await project.compile(directory, moduleConfig)).toEqual([]);
  const outcome = await project.runNode(`${directory}/main.js`);
  expect(outcome).toEqual({ format: moduleConfig.format, attempts: 5, timeoutStatus: 504, fetches: 3 });
}

describe.each(MAJORS)('on Nest $nest', (major) => {
  // Nest 12 is ESM only, so node10 resolution cannot find its types.
  const moduleConfigs = MODULE_CONFIGS.filter(({ resolution }) => major.nest < 12 || resolution !== 'node10');
  let project: Project;

  beforeAll(async () => {
    project = new Project(join(workspace.path, `nest-${major.nest}`), major);
    await project.install(...getBasePackages(major), packed.tarball);
  });

  describe('without the optional peers', () => {
    it('installs the requested Nest major and no optional peer', async () => {
      expect(OPTIONAL_PEERS.filter((peer) => project.hasFile(`node_modules/${peer}`))).toEqual([]);
      const [{ version }] = JSON.parse(await project.run('npm', 'query', '#@nestjs/core'));
      expect(parseInt(version)).toBe(major.nest);
    });

    it.each(moduleConfigs)('compiles and retries in a $format project with $resolution', (moduleConfig) =>
      expectWorkingApplication(project, moduleConfig),
    );

    it('binds decorators of one build to the module of the other', async () => {
      project.copy('test/package/project/both-builds.mjs', 'both-builds.mjs');
      const outcome = { byName: 3, byClass: 5, outer: 1, nested: 1 };
      expect(await project.runNode('both-builds.mjs')).toEqual({ twoBuilds: true, outcomes: [outcome, outcome] });
    });

    it('runs the CLI', async () => {
      const flags = ['--max-attempts', '3', '--initial-delay', '7s', '--jitter', 'none'];
      expect(await project.run('npx', '--no', 'nestjs-safe-retry', 'explain', ...flags)).toMatch(/\b21(\.0+)? ?s\b/);
    });
  });

  describe('with the optional peers', () => {
    beforeAll(() => project.install(...getAdditionalPackages(major)));

    it.each(moduleConfigs)(
      'type-checks and loads every entry point in a $format project with $resolution',
      async (moduleConfig) => {
        const directory = `entries-${moduleConfig.format}-${moduleConfig.resolution}`;
        const imports = ENTRY_POINTS.map((entry, index) => `import * as entry${index} from '${entry}';`);
        const counts = ENTRY_POINTS.map((_entry, index) => `Object.keys(entry${index}).length > 0`);
        project.write(
          `${directory}/main.ts`,
          `${imports.join('\n')}\nconsole.log(JSON.stringify([${counts.join()}]));`,
        );
        expect(await project.compile(directory, moduleConfig)).toEqual([]);
        // Without the flag, `require` resolves to the ESM build.
        const flags = moduleConfig.resolution === 'node10' ? ['--no-experimental-require-module'] : [];
        expect(await project.runNode(...flags, `${directory}/main.js`)).toEqual(ENTRY_POINTS.map(() => true));
      },
    );

    // An ES module that imports the CommonJS HttpService of Nest 10 or 11 does not see the option.
    it.each(moduleConfigs.filter(({ format }) => format === 'commonjs' || major.nest === 12))(
      "type-checks the retry option of HttpService's requests in a $format project with $resolution",
      async (moduleConfig) => {
        const directory = `axios-${moduleConfig.format}-${moduleConfig.resolution}`;
        project.copy('test/package/project/http-service', directory);
        expect(await project.compile(directory, moduleConfig)).toEqual([]);
      },
    );

    // These suites depend on Nest's behaviour. test/server can only be loaded as ES modules.
    it.each([
      ['test/nest', major.format],
      ['test/terminus', major.format],
      ['test/testing', major.format],
      ['test/otel', major.format],
      ['test/server', 'module'],
    ] as const)('passes %s as %s', async (suite, format) => {
      project.copy('test');
      // These suites import internal modules, which the package's bundles do not expose.
      project.copy('lib');
      const config = {
        roots: [`<rootDir>/${suite}`],
        setupFiles: ['<rootDir>/test/support/setup.ts'],
        moduleNameMapper: { '^(\\.{1,2}/.*)\\.js$': '$1' },
        testPathIgnorePatterns: [EXCLUDED_SPECS],
        testTimeout: 30_000,
      };
      // The specs import packages that are ESM only, such as fast-check.
      const { testCountByFile, skippedCount } = await project.runJest(config, { format, requiresEsm: true });
      expect(testCountByFile).toEqual(await collectTestCounts(suite));
      expect(skippedCount).toBe(major.nest === 10 ? SKIPPED_ON_NEST_10[suite] : 0);
    });

    it.each(major.nest === 12 ? ['jest', 'vitest'] : ['jest'])(
      'runs tests that use the test kit in %s',
      async (runner) => {
        project.copy('test/package/project/kit', 'kit');
        const origin = runner === 'jest' ? "jest as runner } from '@jest/globals'" : "vi as runner } from 'vitest'";
        project.write('kit/runner.ts', `export { ${origin};`);
        const setupFiles = ['./kit/setup.ts'];
        const testCounts = await (runner === 'jest'
          ? project.runJest({ roots: ['kit'], setupFiles })
          : project.runVitest({ include: ['kit/*.test.ts'], setupFiles }));
        expect(testCounts).toEqual({
          testCountByFile: { 'kit/effects.test.ts': 2, 'kit/mailer.test.ts': 5 },
          skippedCount: 0,
        });
      },
    );
  });
});

function readInstalledFiles(project: Project) {
  const root = join(project.path, 'node_modules/nestjs-safe-retry');
  const files = readdirSync(root, { recursive: true, withFileTypes: true }).filter((entry) => entry.isFile());
  const paths = files.map((file) => join(file.parentPath, file.name).slice(root.length));
  const packagePaths = paths.filter((path) => !path.includes('node_modules'));
  return Object.fromEntries(packagePaths.map((path) => [path, readFileSync(root + path, 'utf8')]));
}

// Installing from git is slow, so it runs on one major. The files equal the tarball's, so the results above apply.
it('installs from a git URL with the same files as the tarball, and retries', async () => {
  const major = MAJORS[1];
  const project = new Project(join(workspace.path, 'git'), major);
  await project.install(...getBasePackages(major), packed.gitUrl);
  await expectWorkingApplication(project, MODULE_CONFIGS[1]!);
  const fromGit = readInstalledFiles(project);
  await project.install(packed.tarball);
  expect(fromGit).toEqual(readInstalledFiles(project));
});
