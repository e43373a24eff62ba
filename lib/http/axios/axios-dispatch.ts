import type { AxiosInstance, AxiosResponse, AxiosStatic, InternalAxiosRequestConfig as Config } from 'axios';
import { createRequire } from 'node:module';
import { getProperty, getPath } from '../../util/properties.js';

/** Hands a finished config to its adapter, with no interceptors and no transforms. */
export type Dispatch = (config: Config) => Promise<AxiosResponse>;

/**
 * An instance does not offer its adapters, and they must come from the very copy of axios that made it: the errors of
 * another build fail `instanceof`.
 */
export async function createDispatcher(instance: AxiosInstance): Promise<Dispatch> {
  const indirect = createSiblingDispatcher(instance);
  const build = await findAxiosBuild(instance);
  if (!build) return indirect;
  const getAdapter = build.getAdapter as (adapter: Config['adapter'], config: Config) => Dispatch;
  // axios has its own defaults and errors for a missing adapter or URL.
  return (config) => (config.adapter && config.url ? getAdapter(config.adapter, config)(config) : indirect(config));
}

async function findAxiosBuild(instance: AxiosInstance): Promise<AxiosStatic | undefined> {
  const getInterceptorClass = (axios: unknown): unknown => getPath(axios, 'interceptors', 'request', 'constructor');
  const isBuild = (axios: unknown): axios is AxiosStatic =>
    getInterceptorClass(axios) === getInterceptorClass(instance) &&
    typeof getProperty(axios, 'getAdapter') === 'function';
  try {
    const required = Object.entries(createRequire(process.execPath).cache)
      .filter(([path]) => path.endsWith('axios.cjs'))
      .map(([, module]): unknown => module?.exports);
    return [instance, ...required].find(isBuild) ?? [(await import('axios')).default].find(isBuild);
  } catch {
    // A bundle has no axios to import.
    return undefined;
  }
}

/** Works with any copy, but costs a second pass through axios: an empty sibling instance swaps the config in. */
function createSiblingDispatcher(instance: AxiosInstance): Dispatch {
  type Carrier = Partial<Config> & { finished?: () => Config };
  const sibling = instance.create();
  for (const key of Object.keys(sibling.defaults)) Reflect.deleteProperty(sibling.defaults, key);
  sibling.interceptors.request.use((carrier: Carrier) => carrier.finished!(), null, { synchronous: true });
  return (config) => {
    const carrier: Carrier = { finished: () => ({ ...config, transformRequest: [], transformResponse: [] }) };
    return sibling.request(carrier);
  };
}
