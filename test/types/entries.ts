// The other entry points, checked as in root.ts.
import type { HttpService } from '@nestjs/axios';
import { RetryPolicy } from 'nestjs-safe-retry';
import { retryAxios, retryFetch } from 'nestjs-safe-retry/http';
import { trackDelivery } from 'nestjs-safe-retry/nodemailer';
import { inTransaction } from 'nestjs-safe-retry/pg';
import { LoadSheddingModule, Priority } from 'nestjs-safe-retry/server';
import { createTransport } from 'nodemailer';
import type { Client, Pool } from 'pg';

declare const pool: Pool, client: Client, http: HttpService;
const policy = new RetryPolicy();

void (inTransaction(pool, async () => 1, { isolation: 'serializable' }) satisfies Promise<number>);
// @ts-expect-error: each attempt needs a client of its own
void inTransaction(client, () => {});
// @ts-expect-error: invalid isolation level
void inTransaction(pool, () => {}, { isolation: 'snapshot' });

void trackDelivery(createTransport()).sendMail({});
// @ts-expect-error: it takes a transporter, not its options
trackDelivery({ host: 'localhost' });

void (retryFetch(policy) satisfies typeof fetch);
retryAxios(http, policy);
retryAxios(http.axiosRef, policy);
// @ts-expect-error: it takes an instance first
retryAxios(policy);

// @ts-expect-error: invalid priority
Priority('high');
// @ts-expect-error: decide must be synchronous
LoadSheddingModule.forRoot({ decide: async () => 'shed' });
