import type { Config } from 'jest';

function createProject(displayName: string, testMatch: string[]): Config {
  return {
    displayName,
    testMatch,
    roots: ['<rootDir>/test'],
    extensionsToTreatAsEsm: ['.ts'],
    moduleNameMapper: { '^(\\.{1,2}/.*)\\.js$': '$1' },
    transform: { '\\.ts$': ['ts-jest', { useESM: true, tsconfig: 'test/tsconfig.json' }] },
    setupFiles: ['<rootDir>/test/support/setup.ts'],
  };
}

export default {
  testTimeout: 30_000,
  // The default leaves one core to the parent process, which is almost idle. On two cores that doubles the time.
  maxWorkers: '100%',
  projects: [
    {
      ...createProject('unit', ['**/*.spec.ts', '!**/*.integration.spec.ts', '!**/test/{services,package}/**']),
      setupFilesAfterEnv: ['<rootDir>/test/support/unit-setup.ts'],
    },
    createProject('integration', ['**/*.integration.spec.ts', '!**/test/{services,package}/**']),
    createProject('services', ['**/test/services/**/*.spec.ts']),
    createProject('package', ['**/test/package/**/*.spec.ts']),
  ],
};
