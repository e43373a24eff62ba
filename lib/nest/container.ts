import { Scope } from '@nestjs/common';
import { LazyModuleLoader, type ModulesContainer } from '@nestjs/core';

// All that the library uses of the internals of Nest's injector is in this file. The package tests run it on each major.

export interface Provider {
  readonly token: unknown;
  readonly instance: unknown;
  /** A class, a factory, or null for a value. */
  metatype: ((...args: unknown[]) => unknown) | null;
  readonly inject?: unknown[] | null;
  readonly scope?: Scope;
  readonly isAlias?: boolean;
  readonly settlementSignal?: { asPromise(): Promise<unknown> };
  isDependencyTreeStatic(): boolean;
}

interface ContainerListener {
  /** Whether a class's instance must be reported. Those of values and factories always are. */
  shouldReport(type: object): boolean;
  /** `provider` is absent for one of the many instances of a scoped factory. */
  handleInstance(instance: unknown, provider?: Provider): void;
}

type NestModule = NonNullable<ReturnType<ModulesContainer['get']>>;

interface InstanceLoader {
  createInstancesOfDependencies(modules: Map<string, NestModule>): Promise<void>;
}

const getProviderGroups = (module: NestModule): Map<unknown, unknown>[] => [
  module.providers,
  module.controllers,
  module.injectables,
];
const getModuleProviders = (module: NestModule): Provider[] =>
  getProviderGroups(module).flatMap((group) => [...group.values()] as Provider[]);

export function getDependencyTokens({ inject, metatype }: Provider): unknown[] {
  const getMetadata = <T>(key: string): T[] =>
    (metatype && (Reflect.getMetadata(key, metatype) as T[] | undefined)) || [];
  const declared = inject ?? [
    ...getMetadata('design:paramtypes'),
    ...getMetadata<{ param: unknown }>('self:paramtypes').map(({ param }) => param),
    ...getMetadata<{ type: unknown }>('self:properties_metadata').map(({ type }) => type),
  ];
  return declared.map((entry) => {
    const { token, forwardRef } = Object(entry) as { token?: unknown; forwardRef?: () => unknown };
    return typeof entry === 'object' ? (forwardRef?.() ?? token) : entry;
  });
}

function interceptLazyBuild(
  loader: unknown,
  interceptor: (modules: Map<string, NestModule>, build: () => Promise<void>) => Promise<void>,
): void {
  // A test may have replaced it with a mock.
  if (!(loader instanceof LazyModuleLoader)) return;
  const { instanceLoader } = loader as unknown as { instanceLoader: InstanceLoader };
  const build = instanceLoader.createInstancesOfDependencies.bind(instanceLoader);
  instanceLoader.createInstancesOfDependencies = (modules) => interceptor(modules, () => build(modules));
}

/** The providers of one application, as they are built. */
export class Container {
  private readonly providersByToken = new Map<unknown, Provider[]>();
  private readonly knownProviders = new Set<Provider>();
  private readonly classes = new Set<unknown>();
  private readonly moduleSizes = new Map<unknown, number>();
  /** Nest 10 keeps a lazy module that failed to load, with providers that cannot be read. */
  private readonly failedModules = new WeakSet<NestModule>();
  private readonly pendingProviders = new Map<Provider, Promise<void>>();
  /** Callers that wait for a provider, and so block every provider that depends on them. */
  private readonly waitingCallers = new Set<object>();

  constructor(
    private readonly modules: ModulesContainer,
    private readonly listener: ContainerListener,
  ) {}

  get providers(): ReadonlySet<Provider> {
    return this.knownProviders;
  }

  get isStarting(): boolean {
    return this.pendingProviders.size > 0;
  }

  getProviders(token: unknown): readonly Provider[] {
    return this.providersByToken.get(token) ?? [];
  }

  hasClass(type: unknown): boolean {
    return this.classes.has(type);
  }

  /** Whether the root module has a global module's provider. It lacks those of a lazy one, whose hooks never run. */
  isProvidedInRoot(token: symbol): boolean {
    // Nest's own module comes first.
    const [, root] = this.modules.values();
    return root !== undefined && [root, ...root.imports].some(({ providers }) => providers.has(token));
  }

  /**
   * Calls `listener` with a lazy module's providers once they are built. If it throws, `load()` rejects. Nest has no
   * hook for that, and injects nothing into a value or a factory's result.
   */
  afterLazyLoad(loader: unknown, listener: (providers: Provider[]) => void): void {
    interceptLazyBuild(loader, async (modules, build) => {
      const loaded = [...modules.values()];
      try {
        await build();
      } catch (error) {
        for (const module of loaded) this.failedModules.add(module);
        throw error;
      }
      for (const module of loaded) this.failedModules.delete(module);
      this.scan();
      // The scan reports a built provider one microtask later.
      await Promise.resolve();
      // Nest 10 builds an imported module's providers a second time. The scan keeps the first ones.
      listener(loaded.flatMap(getModuleProviders).filter((provider) => this.knownProviders.has(provider)));
    });
  }

  /** Calls `listener` when a lazy module has been scanned, before its providers are built. */
  beforeLazyLoad(loader: unknown, listener: () => void): void {
    interceptLazyBuild(loader, (_modules, build) => {
      listener();
      return build();
    });
  }

  /** Adds an exported value provider to the module of class `type`, unless that has `token` already. */
  addExportedValue(type: object, token: string, createValue: () => unknown): void {
    for (const module of this.modules.values()) {
      if (module.metatype !== type || module.providers.has(token)) continue;
      module.addProvider({ provide: token, useValue: createValue() });
      module.exports.add(token);
    }
  }

  /** Registers the providers that are new, such as those of a lazy module. */
  scan(): void {
    const newProviders: Provider[] = [];
    for (const module of this.modules.values()) {
      const size = getProviderGroups(module).reduce((sum, group) => sum + group.size, 0);
      if (this.moduleSizes.get(module) === size || this.failedModules.has(module)) continue;
      this.moduleSizes.set(module, size);
      for (const provider of getModuleProviders(module))
        if (!this.knownProviders.has(provider)) newProviders.push(provider);
    }
    for (const provider of newProviders) {
      this.knownProviders.add(provider);
      this.providersByToken.set(provider.token, [...this.getProviders(provider.token), provider]);
    }
    for (const provider of newProviders) if (!provider.isAlias) this.watchProvider(provider);
  }

  /** Whether a candidate provider is still being built that depends neither on `caller` nor on another waiting caller. */
  canWaitForProvider(caller: object | undefined, isCandidate: (provider: Provider) => boolean): boolean {
    const callers = [...this.waitingCallers, ...(caller ? [caller] : [])];
    const isCaller = ({ instance, metatype }: Provider): boolean =>
      callers.some((candidate) => instance === candidate || metatype === candidate.constructor);
    return this.pendingProviders
      .keys()
      .some((provider) => isCandidate(provider) && !this.dependsOn(provider, isCaller));
  }

  /** Resolves when the next candidate provider is built. Call it only if `canWaitForProvider` returned true. */
  waitForNextProvider(caller: object | undefined, isCandidate: (provider: Provider) => boolean): Promise<void> {
    if (caller) this.waitingCallers.add(caller);
    return Promise.race(
      [...this.pendingProviders].flatMap(([provider, built]) => (isCandidate(provider) ? [built] : [])),
    );
  }

  /** Nest runs hooks module by module, in order of distance: the lowest starts last and, from Nest 11, stops first. */
  setHookOrder(type: object, distance: number): void {
    for (const module of this.modules.values()) if (module.metatype === type) module.distance = distance;
  }

  private watchProvider(provider: Provider): void {
    const { metatype, inject } = provider;
    if (metatype && !inject) this.classes.add(metatype);
    if (metatype && !inject && !this.listener.shouldReport(metatype)) return;
    if (metatype && inject) this.wrapFactory(provider, metatype);
    if (!metatype || inject) this.listener.handleInstance(provider.instance, provider);

    // A provider that needs a request is not built at start-up, and on Nest 10 never settles.
    const built = metatype && provider.settlementSignal?.asPromise();
    if (!built || this.dependsOn(provider, ({ scope }) => scope === Scope.REQUEST)) return;
    const ready = built.then((failure) => {
      this.pendingProviders.delete(provider);
      this.waitingCallers.clear();
      // On Nest 10, reading the instance of a provider that failed overflows the stack.
      if (!failure) this.listener.handleInstance(provider.instance, provider);
    });
    this.pendingProviders.set(provider, ready);
  }

  /** Nest injects no properties into what a factory returns, and keeps no list of a scoped factory's results. */
  private wrapFactory(provider: Provider, factory: NonNullable<Provider['metatype']>): void {
    const report = (instance: unknown): unknown => {
      this.listener.handleInstance(instance);
      return instance;
    };
    provider.metatype = (...args) => {
      const result = factory(...args);
      return result instanceof Promise ? result.then(report) : report(result);
    };
  }

  /** Whether a provider, or any that it depends on, satisfies `predicate`. */
  private dependsOn(provider: Provider, predicate: (provider: Provider) => boolean): boolean {
    const reached = new Set([provider]);
    for (const current of reached) {
      if (predicate(current)) return true;
      for (const token of getDependencyTokens(current)) for (const next of this.getProviders(token)) reached.add(next);
    }
    return false;
  }
}
