import { Injectable } from '@nestjs/common';
import { ConfigService } from '@nestjs/config';
import { trackDelivery } from 'nestjs-safe-retry/nodemailer';
import { createTransport, type Transporter } from 'nodemailer';
import type { Mail } from './mail.js';

export interface Receipt {
  readonly rejected: readonly string[];
}

/** Makes one attempt. Thanks to `trackDelivery`, its errors say whether the mail may have arrived. */
@Injectable()
export class SmtpClient {
  private readonly transporter: Transporter;

  constructor(config: ConfigService) {
    const from = config.get<string>('MAIL_FROM', 'shop@example.test');
    this.transporter = trackDelivery(createTransport(config.getOrThrow<string>('SMTP_URL'), { from }));
  }

  send(mail: Mail): Promise<Receipt> {
    return this.transporter.sendMail({ ...mail }) as Promise<Receipt>;
  }
}
