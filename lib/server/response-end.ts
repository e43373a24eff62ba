import type { ServerResponse } from 'node:http';
import type { Socket } from 'node:net';

/** Node does not notify a pipelined response that is queued behind another one when the socket closes. */
const pipelinedListeners = new WeakMap<Socket, Set<() => void>>();

/**
 * Calls `listener` once, when `response` has been sent or its client has disconnected. The call is synchronous if that
 * has already happened. `response.writableEnded` is false after a disconnect.
 */
export function onResponseEnd(response: ServerResponse, socket: Socket | undefined, listener: () => void): void {
  if (response.writableEnded || response.destroyed || socket?.destroyed) return listener();
  let hasEnded = false;
  const handleEnd = (): void => {
    if (hasEnded) return;
    hasEnded = true;
    socketListeners?.delete(handleEnd);
    listener();
  };
  const socketListeners =
    socket && response.socket === null
      ? pipelinedListeners.getOrInsertComputed(socket, listenForClose).add(handleEnd)
      : undefined;
  // Serverless adapters emit only `finish`.
  response.on('finish', handleEnd).on('close', handleEnd);
}

function listenForClose(socket: Socket): Set<() => void> {
  const listeners = new Set<() => void>();
  socket.once('close', () => listeners.forEach((listener) => listener()));
  return listeners;
}
