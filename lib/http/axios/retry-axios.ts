// eslint-disable-next-line @typescript-eslint/triple-slash-reference -- an import would be dropped from the types, or run
/// <reference path="./axios-esm-types.mts" preserve="true" />
import type { AxiosInstance, AxiosResponse, InternalAxiosRequestConfig as Config } from 'axios';
import { getGlobalState } from '../../util/global-state.js';
import { RetryConfigError } from '../../core/errors.js';
import { parseFields } from '../../core/options/parse-fields.js';
import type { PolicyResolver } from '../../core/policy/policy-resolver.js';
import { type RetryPolicy, getResolver } from '../../core/policy/retry-policy.js';
import { type Dispatch, createDispatcher } from './axios-dispatch.js';
import { AxiosTransport } from './axios-transport.js';
import { HttpClient } from '../http-client.js';
import { HTTP_FIELDS, type HttpRetryOptions, type RequestRetryOptions } from '../http-options.js';

declare module 'axios' {
  interface AxiosRequestConfig {
    /** Options for this request alone, on an instance that has `retryAxios`. Default: the policy's. */
    retry?: RequestRetryOptions;
  }
}

interface Installation {
  readonly client: HttpClient;
  /** The policy of a later install, until the next request has checked it. */
  conflictingPolicy?: PolicyResolver;
}

/** By the instance's interceptors, which Nest's default instance shares with the global axios. */
const installations = getGlobalState('axios-installations', () => new WeakMap<object, Installation>());

/**
 * Makes an axios instance or Nest's `HttpService` retry under `policy`, and returns it. When it gives up, axios throws
 * its own error. A second install on the same instance changes nothing.
 */
export function retryAxios<T extends { interceptors: object } | { axiosRef: object }>(
  target: T,
  policy: RetryPolicy,
  options: HttpRetryOptions = {},
): T {
  const instance = ((target as { axiosRef?: unknown } | undefined)?.axiosRef ?? target) as AxiosInstance | undefined;
  if (typeof instance?.create !== 'function' || !instance.interceptors) {
    throw new RetryConfigError("retryAxios needs an instance from axios.create(), or Nest's HttpService.");
  }
  const client = new HttpClient(getResolver(policy, 'retryAxios'), parseFields(HTTP_FIELDS, options, 'retryAxios'));
  const existing = installations.get(instance.interceptors);
  if (existing) existing.conflictingPolicy = client.resolver;
  else installations.set(instance.interceptors, install(instance, client));
  return target;
}

/** An interceptor wraps the adapter of each request, so one that is chosen later or per request is retried too. */
function install(instance: AxiosInstance, client: HttpClient): Installation {
  const installation: Installation = { client };
  let pendingDispatch: Promise<Dispatch> | undefined;
  let dispatch: Dispatch | undefined;
  const wrapAdapter = (config: Config): Config => {
    const { adapter } = config;
    config.adapter = async (final): Promise<AxiosResponse> => {
      final.adapter = config.adapter = adapter;
      if (installation.conflictingPolicy) await reportConflictingPolicy(installation);
      dispatch ??= await (pendingDispatch ??= createDispatcher(instance));
      const transport = new AxiosTransport(dispatch, final);
      try {
        const response = await client.call(transport, final.retry);
        transport.restore(response);
        return response;
      } catch (error) {
        transport.restore(error);
        throw error;
      }
    };
    return config;
  };
  instance.interceptors.request.use(wrapAdapter, null, { synchronous: true });
  return installation;
}

/** A policy cannot be resolved while providers are being made, so this waits for a request. */
async function reportConflictingPolicy(installation: Installation): Promise<void> {
  const { client, conflictingPolicy } = installation;
  installation.conflictingPolicy = undefined;
  const policy = await client.resolver.resolve();
  if (policy === (await conflictingPolicy!.resolve())) return;
  const error = new RetryConfigError(
    'This axios instance has a policy already, so the later one is ignored. Give each policy its own instance: ' +
      'axios.create() or HttpModule.register({}).',
  );
  policy.runtime.emit({ type: 'fault', policy: policy.options.name, source: 'retryAxios', error });
}
