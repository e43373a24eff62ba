import { measureCpuNs, measureSteadyCost } from '../clock.js';
import type { Row, Table } from '../table.js';
import { assertCount } from '../work.js';

const createError = (fields: object, message = 'failed'): Error => Object.assign(new Error(message), fields);
const refused = createError({ code: 'ECONNREFUSED', syscall: 'connect' });

function createRow(name: string, thrown: unknown, kind: string): Row {
  const measure = async (): Promise<number> => {
    const { classifyFailure } = await import('nestjs-safe-retry');
    return measureSteadyCost(async (repeats) => {
      let matchCount = 0;
      const elapsedNs = await measureCpuNs(() => {
        for (let i = 0; i < repeats; i++) if (classifyFailure(thrown).kind === kind) matchCount++;
      });
      assertCount(`classifications as ${kind}`, matchCount, repeats);
      return elapsedNs;
    });
  };
  return { name, librarySubjects: ['classifyFailure'], measure };
}

export const classify: Table[] = [
  {
    title: 'Classifying an error',
    unit: 'ns',
    rows: [
      createRow('A plain Error', createError({}), 'unknown'),
      createRow('A refused connection', refused, 'transient'),
      createRow("The same, as fetch's cause", new TypeError('fetch failed', { cause: refused }), 'transient'),
      createRow(
        'The same, under five wrappers',
        [1, 2, 3, 4, 5].reduce((cause) => createError({ cause }), refused),
        'transient',
      ),
      createRow(
        "axios's 429 with Retry-After",
        createError({
          isAxiosError: true,
          config: { method: 'get' },
          response: { status: 429, headers: { 'retry-after': '2' } },
        }),
        'throttled',
      ),
      createRow(
        "PostgreSQL's deadlock",
        createError({ code: '40P01', severity: 'ERROR', routine: 'DeadLockReport' }),
        'transient',
      ),
      createRow("SMTP's 550", createError({ code: 'EENVELOPE', responseCode: 550, command: 'RCPT TO' }), 'permanent'),
    ],
  },
];
