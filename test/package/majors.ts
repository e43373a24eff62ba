import { manifest } from './workspace.js';

/** Each supported Nest major, with the package versions and module format of a typical project. */
export const MAJORS = [
  { nest: 10, format: 'commonjs', typescript: '5.4', reflect: '0.1', swagger: 7, schedule: 4, axios: 3, graphql: 12 },
  { nest: 11, format: 'commonjs', typescript: '5.9', reflect: '0.2', swagger: 11, schedule: 6, axios: 4, graphql: 13 },
  { nest: 12, format: 'module', typescript: '6.0', reflect: '0.2', swagger: 12, schedule: 12, axios: 12, graphql: 14 },
] as const;

export type Major = (typeof MAJORS)[number];

export const OPTIONAL_PEERS = Object.keys(manifest.peerDependenciesMeta);
export const ENTRY_POINTS = Object.keys(manifest.exports)
  .filter((path) => path !== './package.json')
  .map((path) => manifest.name + path.slice(1));

const getNestPackages = (nest: number, ...names: string[]) => names.map((name) => `@nestjs/${name}@${nest}`);
const pinToDevVersions = (...names: string[]) => names.map((name) => `${name}@${manifest.devDependencies[name]}`);

/** Returns the dependencies of a new application. */
export function getBasePackages({ nest, typescript, reflect }: Major) {
  return [
    ...getNestPackages(nest, 'common', 'core', 'platform-express'),
    `reflect-metadata@${reflect}`,
    'rxjs@7',
    `typescript@${typescript}`,
    ...pinToDevVersions('@types/node'),
  ];
}

/** Returns the optional peers, and the packages that the suites for each major import. */
export function getAdditionalPackages({ nest, swagger, schedule, axios, graphql }: Major) {
  return [
    ...getNestPackages(nest, 'testing', 'microservices', 'platform-fastify', 'terminus'),
    `@nestjs/swagger@${swagger}`,
    `@nestjs/schedule@${schedule}`,
    `@nestjs/axios@${axios}`,
    `@nestjs/graphql@${graphql}`,
    'graphql@16',
    ...pinToDevVersions('@opentelemetry/api', 'axios', 'bullmq', 'nodemailer', 'pg', '@types/pg'),
    ...pinToDevVersions(...['sdk-metrics', 'sdk-trace', 'context-async-hooks'].map((name) => `@opentelemetry/${name}`)),
    ...pinToDevVersions('@nestjs/throttler', 'fast-check', 'semver'),
    // Before version 12, @nestjs/microservices accepts only ioredis 5.
    'ioredis@5',
    ...(nest === 12 ? ['vitest@5'] : []),
  ];
}
