import { Logger } from '@nestjs/common';
import { ConfigService } from '@nestjs/config';
import { NestFactory } from '@nestjs/core';
import { AppModule } from './app.module.js';

const app = await NestFactory.create(AppModule);
app.enableShutdownHooks();
const config = app.get(ConfigService);
await app.listen(config.get<string>('PORT', '3000'), config.get<string>('HOST', '127.0.0.1'));
Logger.log(`Listening on ${await app.getUrl()}`, 'Shop');
