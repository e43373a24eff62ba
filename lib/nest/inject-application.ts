import { Inject, Optional } from '@nestjs/common';
import { ModulesContainer } from '@nestjs/core';
import { ApplicationState } from './application-state.js';

/**
 * Calls `listener` with the application that created each instance of a class. Property injection reaches every scope and lazy
 * modules, and needs no lifecycle hook, so it also works during start-up and after a bare `compile()`.
 */
export function addInjectionListener(
  prototype: object,
  name: string,
  listener: (application: ApplicationState, instance: object) => void,
): void {
  const key = Symbol.for(`nestjs-safe-retry/${name}`);
  if (key in prototype) return;
  Object.defineProperty(prototype, key, {
    set(this: object, modules: unknown) {
      // Auto-mocking tools inject a mock here.
      if (modules instanceof ModulesContainer) listener(ApplicationState.getOrCreate(modules), this);
    },
  });
  Inject(ModulesContainer)(prototype, key);
  Optional()(prototype, key);
}

export function injectApplication(prototype: object): void {
  addInjectionListener(prototype, 'bind-instance', (application, instance) => application.bindInstance(instance));
}
