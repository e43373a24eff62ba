/** Returns the members of a BullMQ `Job` that `bullmqRetry` uses, with its log in `logs`. */
export function createFakeJob({ logs = [] as string[], ...fields }: any = {}): any {
  return {
    moveToFailed() {},
    moveToDelayed: async () => {},
    extendLock: async () => 1,
    log: async (line) => logs.push(line),
    queue: { opts: {}, backend: { getJobLogs: async () => ({ logs: [...logs] }) } },
    stalledCounter: 0,
    attemptsMade: 0,
    attemptsStarted: 1,
    opts: {},
    logs,
    ...fields,
  };
}
