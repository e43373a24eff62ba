import { RetryControl, RetryModule, RetryPolicy, RetryService } from '../../lib/index.js';
import { startApplication } from './applications.js';

/** Starts an application with one policy, whose name defaults to "mail". */
export async function startApplicationWithPolicy(options = {}, imports: any[] = [], moduleOptions = {}) {
  const policy = new RetryPolicy({ name: 'mail', ...options });
  const app = await startApplication({
    imports: [RetryModule.forRoot(moduleOptions), ...imports],
    providers: [{ provide: 'policy', useValue: policy }],
  });
  return { app, policy, control: app.get(RetryControl) as RetryControl, retry: app.get(RetryService) as RetryService };
}

/** Returns an error with the text SECRET in every property where a client stores arguments, URLs, SQL or headers. */
export function createSensitiveError() {
  const url = 'https://SECRET:SECRET@SECRET.invalid/SECRET?token=SECRET';
  const error = Object.assign(new Error(`POST ${url} failed in\n    at time zone SECRET`), {
    name: 'Error for SECRET@example.com',
    code: 'refused by SECRET.invalid',
    isAxiosError: true,
    config: { method: 'get', url, headers: { authorization: 'SECRET' }, data: 'SECRET' },
    response: { status: 503, headers: { 'set-cookie': 'SECRET' }, data: 'SECRET' },
    query: "select 'SECRET'",
    address: 'SECRET.invalid',
    cause: new Error('SECRET'),
  });
  // Some libraries change `message` after `stack` has been computed from it.
  void error.stack;
  error.message = 'Request for SECRET failed';
  return error;
}
