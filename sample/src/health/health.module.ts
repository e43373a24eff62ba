import { Module } from '@nestjs/common';
import { TerminusModule } from '@nestjs/terminus';
import { RetryHealthIndicator } from 'nestjs-safe-retry/terminus';
import { HealthController } from './health.controller.js';

@Module({ imports: [TerminusModule], controllers: [HealthController], providers: [RetryHealthIndicator] })
export class HealthModule {}
