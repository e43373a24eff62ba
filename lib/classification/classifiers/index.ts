import type { ClassifierInput, Classifier, ClassifierResult } from '../classifier.js';
import { getProperty, asString } from '../../util/properties.js';
import { classifyAwsError } from './aws.js';
import { classifyAmqpError, classifyKafkaError, classifyMqttError, classifyNatsError } from './brokers.js';
import { classifyGrpcError } from './grpc.js';
import { classifyHttpClientError, classifyHttpStatus } from './http.js';
import { classifyBuiltinError } from './builtin-errors.js';
import { classifyMicroserviceError } from './microservices.js';
import { classifyMongoError } from './mongodb.js';
import { classifyMysqlError } from './mysql.js';
import { classifyOrmError } from './orms.js';
import { classifyPostgresError } from './postgres.js';
import { classifyPrismaError, getPrismaSqlState } from './prisma.js';
import { classifyRedisError } from './redis.js';
import { classifySmtpError } from './smtp.js';
import { classifySocketError } from './sockets.js';
import { classifyStripeError } from './stripe.js';
import { classifyUnrecognizedError } from './unrecognized.js';

/** Ordered from specific to general: the first classifier that returns a result decides. */
const CLASSIFIERS: readonly Classifier[] = [
  classifyStripeError,
  classifyAwsError,
  classifyHttpStatus,
  classifyGrpcError,
  classifyMongoError,
  classifyPrismaError,
  classifySmtpError,
  classifyPostgresError,
  classifyMysqlError,
  classifyRedisError,
  classifyKafkaError,
  classifyAmqpError,
  classifyMqttError,
  classifyNatsError,
  classifyMicroserviceError,
  classifyHttpClientError,
  classifySocketError,
  classifyOrmError,
  classifyBuiltinError,
  classifyUnrecognizedError,
];

export function runClassifiers(input: ClassifierInput): ClassifierResult | undefined {
  for (const classifier of CLASSIFIERS) {
    const result = classifier(input);
    if (result) return result;
  }
  return undefined;
}

/** The code under which the client's documentation lists the error. For Prisma, the SQLSTATE has priority. */
export function getErrorCode(input: ClassifierInput): string | undefined {
  const { error, properties, name, code, http } = input;
  if (name.startsWith('PrismaClient'))
    return getPrismaSqlState(input) || code || asString(getProperty(error, 'errorCode')) || undefined;
  if (code) return code;
  if (http && getProperty(error, '$fault')) return name;
  return typeof properties.code === 'number' ? String(properties.code) : undefined;
}
