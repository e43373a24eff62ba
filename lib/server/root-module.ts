import { RetryConfigError } from '../core/errors.js';
import type { ApplicationState } from '../nest/application-state.js';

/** Throws unless exactly one `forRoot` or `forRootAsync` call provides `configToken`. */
export function assertSingleRoot(
  state: ApplicationState,
  configToken: symbol,
  moduleName: string,
  config: unknown,
): asserts config {
  if (!config) throw new RetryConfigError(`Import ${moduleName}.forRoot(), not the class alone.`);
  if (state.container.getProviders(configToken).length > 1) {
    throw new RetryConfigError(`${moduleName}.forRoot() is called twice. Call it in the root module only.`);
  }
}
