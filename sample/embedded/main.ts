// `npm start`: starts an embedded server for each URL variable that is not set, and then starts the application.
import { Logger } from '@nestjs/common';
import { DatabaseServer } from './database-server.js';
import { MailServer } from './mail-server.js';
import { SupplierServer } from './supplier-server.js';

const logger = new Logger('Embedded');
const embeddedServers = {
  DATABASE_URL: () => new DatabaseServer(),
  SMTP_URL: () => new MailServer(({ subject, to }) => logger.log(`Received "${subject}" for ${to.join(', ')}`)),
  SUPPLIER_URL: () => new SupplierServer(),
};

for (const [variable, createServer] of Object.entries(embeddedServers)) {
  if (process.env[variable]) continue;
  const server = createServer();
  await server.start();
  Object.assign(process.env, server.environment);
  logger.log(`${variable} is not set, so using ${process.env[variable]}`);
}

await import('../src/main.js');
