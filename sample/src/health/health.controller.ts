import { Controller, Get } from '@nestjs/common';
import { HealthCheck, type HealthCheckResult, HealthCheckService } from '@nestjs/terminus';
import { NeverShed } from 'nestjs-safe-retry/server';
import { RetryHealthIndicator } from 'nestjs-safe-retry/terminus';

@Controller('health')
export class HealthController {
  constructor(
    private readonly health: HealthCheckService,
    private readonly retryHealth: RetryHealthIndicator,
  ) {}

  /** Reports what real calls have observed, so it puts no load on any dependency. */
  @Get()
  @HealthCheck()
  @NeverShed()
  check(): Promise<HealthCheckResult> {
    return this.health.check([() => this.retryHealth.check()]);
  }
}
