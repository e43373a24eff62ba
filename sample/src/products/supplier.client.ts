import { Injectable, InternalServerErrorException } from '@nestjs/common';
import { ConfigService } from '@nestjs/config';
import { Retryable, RetrySignal } from 'nestjs-safe-retry';

@Injectable()
export class SupplierClient {
  private readonly restockUrl: URL;

  constructor(config: ConfigService) {
    this.restockUrl = new URL('restocks', config.getOrThrow<string>('SUPPLIER_URL'));
  }

  /**
   * Uses plain `fetch`, and throws an error that has neither the supplier's status nor a `cause`. The library observes
   * the request itself: a POST that may have been applied is not repeated, and one that got a 429 is.
   */
  @Retryable('supplier')
  async requestRestock(sku: string, @RetrySignal() signal?: AbortSignal): Promise<void> {
    const headers = { 'Content-Type': 'application/json' };
    const response = await fetch(this.restockUrl, { method: 'POST', headers, body: JSON.stringify({ sku }), signal });
    await response.body?.cancel();
    if (!response.ok) throw new InternalServerErrorException('The restock request failed');
  }
}
