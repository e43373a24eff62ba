import { Module } from '@nestjs/common';
import { Database } from './database.js';
import { DatabasePolicy } from './database.policy.js';

@Module({ providers: [Database, DatabasePolicy], exports: [Database] })
export class DatabaseModule {}
