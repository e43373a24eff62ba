import { Injectable } from '@nestjs/common';
import { ConfigService } from '@nestjs/config';
import { Periodic, RetryService, RetrySignal } from 'nestjs-safe-retry';
import { type RetryFetch, retryFetch } from 'nestjs-safe-retry/http';
import * as v from 'valibot';
import { ProductsRepository } from './products.repository.js';

const priceList = v.record(v.string(), v.pipe(v.number(), v.integer(), v.minValue(0)));

@Injectable()
export class PriceSync {
  private readonly url: string;
  private readonly fetch: RetryFetch;

  constructor(
    private readonly products: ProductsRepository,
    retry: RetryService,
    config: ConfigService,
  ) {
    this.url = config.getOrThrow('SUPPLIER_URL');
    // `Retry-After` is always obeyed. With `obeyRetryControl`, the supplier may also pause this client for a while.
    this.fetch = retryFetch(retry.policy('supplier'), { client: { name: 'shop' }, obeyRetryControl: true });
  }

  /** Runs at a random moment of each period, so that instances which start together do not call together. */
  @Periodic(process.env.SYNC_PERIOD || '1m', { name: 'price-sync' })
  async sync(@RetrySignal() signal?: AbortSignal): Promise<void> {
    const response = await this.fetch(this.url, { signal });
    if (!response.ok) throw new Error(`The supplier answered ${response.status}`);
    const prices = v.parse(priceList, await response.json());
    for (const [sku, cents] of Object.entries(prices)) await this.products.setPrice(sku, cents);
  }
}
