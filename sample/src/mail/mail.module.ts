import { BullModule } from '@nestjs/bullmq';
import { Module } from '@nestjs/common';
import { DeferredMail } from './mail.js';
import { MailerService } from './mailer.service.js';
import { MemoryDeferredMail } from './memory-deferred-mail.js';
import { DEFERRED_MAIL, QueuedDeferredMail } from './queued-deferred-mail.js';
import { SmtpClient } from './smtp.client.js';

// Which modules to import must be known before ConfigService exists.
const { REDIS_URL: url, QUEUE_PREFIX: prefix = 'shop' } = process.env;

@Module({
  imports: url ? [BullModule.registerQueue({ name: DEFERRED_MAIL, prefix, connection: { url } })] : [],
  providers: [
    SmtpClient,
    MailerService,
    { provide: DeferredMail, useClass: url ? QueuedDeferredMail : MemoryDeferredMail },
  ],
  exports: [MailerService],
})
export class MailModule {}
