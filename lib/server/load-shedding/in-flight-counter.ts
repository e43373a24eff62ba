import type { ServerResponse } from 'node:http';
import type { Socket } from 'node:net';
import { onResponseEnd } from '../response-end.js';

/** Counts each request until its response ends or its client disconnects. */
export class InFlightCounter {
  count = 0;
  /** The total of requests whose client disconnected before the response ended. Their handlers may still be running. */
  abandonedCount = 0;

  trackResponse(response: ServerResponse, socket: Socket | undefined): void {
    this.count++;
    onResponseEnd(response, socket, () => {
      this.count--;
      if (!response.writableEnded) this.abandonedCount++;
    });
  }
}
