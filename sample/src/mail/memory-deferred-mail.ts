import { Injectable, Logger, type OnModuleDestroy } from '@nestjs/common';
import { ConfigService } from '@nestjs/config';
import { backoffRetry, type RetryPolicy, RetryService } from 'nestjs-safe-retry';
import { concatMap, defer, finalize, type Subscription, timer } from 'rxjs';
import { getGreylistDelay } from './greylist-delay.js';
import type { DeferredMail, Mail } from './mail.js';
import { SmtpClient } from './smtp.client.js';

const MAX_PENDING_MAILS = 10_000;

/** Deferred mail waits in this process, and is lost when it stops. */
@Injectable()
export class MemoryDeferredMail implements DeferredMail, OnModuleDestroy {
  private readonly logger = new Logger(MemoryDeferredMail.name);
  private readonly subscriptions = new Set<Subscription>();
  private readonly policy: RetryPolicy;
  private readonly delay: number;

  constructor(
    private readonly smtp: SmtpClient,
    retry: RetryService,
    config: ConfigService,
  ) {
    this.policy = retry.policy('greylist');
    this.delay = getGreylistDelay(config);
  }

  add(mail: Mail): void {
    if (this.subscriptions.size >= MAX_PENDING_MAILS)
      throw new Error(`The limit of ${MAX_PENDING_MAILS} pending mails is reached`);
    // `defer` makes each subscription, and so each attempt, a new send.
    const send$ = defer(() => this.smtp.send(mail)).pipe(backoffRetry(this.policy));
    const subscription: Subscription = timer(this.delay)
      .pipe(
        concatMap(() => send$),
        finalize(() => this.subscriptions.delete(subscription)),
      )
      .subscribe({ error: () => this.logger.error('Gave up on a deferred mail') });
    this.subscriptions.add(subscription);
  }

  onModuleDestroy(): void {
    if (this.subscriptions.size > 0)
      this.logger.warn(`Deferred mails lost: ${this.subscriptions.size}. REDIS_URL would keep them.`);
    for (const subscription of this.subscriptions) subscription.unsubscribe();
  }
}
