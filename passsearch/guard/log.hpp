// Under PASSSEARCH_LOG, counts what each launch ran and why, and prints that at exit. log.py reads it.
bool is_logging() {
  static int state;
  return is_set(state, "PASSSEARCH_LOG");
}

void count_refusal(Kernel& kernel, const char* why) {
  for (auto& refusal : kernel.refusals) {
    const char* found = nullptr;
    if (__atomic_compare_exchange_n(&refusal.why, &found, why, false, __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE) || !strcmp(found, why)) {
      __atomic_fetch_add(&refusal.launches, 1, __ATOMIC_RELAXED);
      return;
    }
  }
}

__attribute__((destructor)) void print_log() {
  const char* path = getenv("PASSSEARCH_LOG");
  if (!path || !is_logging()) return;
  FILE* file = strchr(path, '/') ? fopen(path, "a") : nullptr;
  const auto print = [=](const Kernel& kernel, unsigned long long launches, const char* what, const char* detail) {
    if (launches) fprintf(file ? file : stderr, "passsearch: %s: %llu x %s %s\n", kernel.name, launches, what, detail);
    // Other processes append too, and a line must stay whole.
    if (file) fflush(file);
  };
  for (const Kernel* kernel = own_unit().begin; kernel != own_unit().end; ++kernel) {
    for (const Variant* variant = kernel->variants; variant != kernel->variants + kernel->variant_count; ++variant)
      print(*kernel, variant->launches, "variant", strrchr(variant->symbol, '_') + 1);
    for (const auto& refusal : kernel->refusals) print(*kernel, refusal.launches, "the original, since", refusal.why);
  }
  if (file) fclose(file);
}
