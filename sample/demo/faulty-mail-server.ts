import type { Socket } from 'node:net';
import { MailServer, type ReceivedMail } from '../embedded/mail-server.js';
import { logEvent } from './timeline.js';

/** A reply such as "451 try again", a connection that is cut once the mail is stored, or a promise to wait for. */
export type BodyFault = `${number} ${string}` | 'cut' | Promise<void>;

function createRejection(reply: string, subject: string): Error {
  logEvent('mail', `replies "${reply}" to ${subject}`);
  return Object.assign(new Error(reply.slice(4)), { responseCode: Number(reply.slice(0, 3)) });
}

/** Each fault happens once, in the order of its list. */
export class FaultyMailServer {
  readonly bodyFaults: BodyFault[] = [];
  readonly recipientFaults = new Map<string, string[]>();
  /** Every recipient that a client named, and every copy that was stored. */
  readonly requestedRecipients: string[] = [];
  readonly inbox: { recipient: string; subject: string }[] = [];
  private readonly socketsByPort = new Map<number | undefined, Socket>();

  readonly server = new MailServer((mail) => this.receiveMail(mail), {
    onRcptTo: ({ address }, _session, done) => {
      this.requestedRecipients.push(address);
      const reply = this.recipientFaults.get(address)?.shift();
      done(reply ? createRejection(reply, address) : undefined);
    },
  });

  constructor() {
    this.server.smtp.server.on('connection', (socket) => this.socketsByPort.set(socket.remotePort, socket));
  }

  getCounts(address: string): { sends: number; copies: number } {
    return {
      sends: this.requestedRecipients.filter((recipient) => recipient === address).length,
      copies: this.inbox.filter(({ recipient }) => recipient === address).length,
    };
  }

  private async receiveMail({ to, subject, clientPort }: ReceivedMail): Promise<void> {
    const fault = await this.bodyFaults.shift();
    if (fault && fault !== 'cut') throw createRejection(fault, 'the body');
    this.inbox.push(...to.map((recipient) => ({ recipient, subject })));
    logEvent(
      'mail',
      `stores the mail for ${to.join(', ')}${fault ? ', and the connection is cut before the reply' : ''}`,
    );
    if (fault) this.socketsByPort.get(clientPort)?.destroy();
  }
}
