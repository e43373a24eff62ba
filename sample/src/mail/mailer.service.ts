import { Injectable, Logger } from '@nestjs/common';
import { classifyFailure, Retryable } from 'nestjs-safe-retry';
import { deferredRecipients } from 'nestjs-safe-retry/nodemailer';
import { DeferredMail, type Delivery, type Mail } from './mail.js';
import { type Receipt, SmtpClient } from './smtp.client.js';

@Injectable()
export class MailerService {
  private readonly logger = new Logger(MailerService.name);

  constructor(
    private readonly smtp: SmtpClient,
    private readonly deferredMail: DeferredMail,
  ) {}

  /** Returns the delivery status of each recipient, and never rejects. */
  async deliver(mail: Mail): Promise<Record<string, Delivery>> {
    const createDeliveries = (delivery: Delivery): Record<string, Delivery> =>
      Object.fromEntries(mail.to.map((recipient) => [recipient, delivery]));

    let receipt: Receipt;
    try {
      receipt = await this.send(mail);
    } catch (error) {
      return createDeliveries(classifyFailure(error).kind === 'ambiguous' ? 'unknown' : 'failed');
    }

    const deliveries = createDeliveries('sent');
    for (const recipient of receipt.rejected) deliveries[recipient] = 'failed';
    for (const recipient of deferredRecipients(receipt)) deliveries[recipient] = await this.defer(mail, recipient);
    return deliveries;
  }

  /** A retry runs the whole method again, so it has one side effect. */
  @Retryable('mail')
  private async send(mail: Mail): Promise<Receipt> {
    try {
      return await this.smtp.send(mail);
    } catch (error) {
      // nodemailer rejects when no recipient was accepted. Greylisting outlasts this policy, so it goes to `defer` too.
      if (deferredRecipients(error as object).length > 0) return error as Receipt;
      throw error;
    }
  }

  private async defer(mail: Mail, recipient: string): Promise<Delivery> {
    try {
      await this.deferredMail.add({ ...mail, to: [recipient] });
      return 'deferred';
    } catch (error) {
      this.logger.error('Could not enqueue a deferred mail', error);
      return 'unknown';
    }
  }
}
