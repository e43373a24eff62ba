import 'reflect-metadata';
import { type INestApplicationContext, Logger, type ModuleMetadata } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';

// The library still receives and rate-limits its events, as it does by default. Only the output is disabled.
Logger.overrideLogger(false);

export function startApplication(metadata: ModuleMetadata): Promise<INestApplicationContext> {
  return NestFactory.createApplicationContext(
    { module: class Root {}, ...metadata },
    { logger: false, abortOnError: false },
  );
}
