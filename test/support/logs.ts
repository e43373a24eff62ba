import { afterEach, beforeEach, jest } from '@jest/globals';
import { Logger } from '@nestjs/common';
import { subscribe, unsubscribe } from 'node:diagnostics_channel';

/** Records the events that the library publishes in each test. Returns a function that filters them by type. */
export function useEvents() {
  const events: any[] = [];
  const record = (event) => events.push(event);
  beforeEach(() => {
    events.length = 0;
    subscribe('nestjs-safe-retry', record);
  });
  afterEach(() => {
    unsubscribe('nestjs-safe-retry', record);
  });
  return (type) => events.filter((event) => event.type === type);
}

/** Returns the warnings that `action` writes to Nest's logger. */
export async function captureWarnings(action) {
  const warn = jest.spyOn(Logger.prototype, 'warn');
  try {
    await action();
    return warn.mock.calls.map(([line]) => line);
  } finally {
    warn.mockRestore();
  }
}
