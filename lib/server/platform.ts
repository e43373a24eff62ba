import type { IncomingMessage, ServerResponse } from 'node:http';

/** What Express's and Fastify's requests have in common. */
export type PlatformRequest = Pick<IncomingMessage, 'headers' | 'socket'>;

/** Express extends Node's response, and Fastify wraps it. */
export type PlatformResponse = ServerResponse & { readonly raw?: ServerResponse };

export function getRawResponse(response: PlatformResponse): ServerResponse {
  return response.raw ?? response;
}
