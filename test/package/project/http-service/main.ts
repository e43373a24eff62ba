import type { HttpService } from '@nestjs/axios';
import { RetryPolicy } from 'nestjs-safe-retry';
import { retryAxios } from 'nestjs-safe-retry/http';

export const search = (http: HttpService) =>
  retryAxios(http, new RetryPolicy()).post('/search', {}, { retry: { idempotent: true } });
