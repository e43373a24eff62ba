import 'reflect-metadata';
import { configureRetryForTests } from 'nestjs-safe-retry/testing';

configureRetryForTests();
