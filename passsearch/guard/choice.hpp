// Launches the first variant that admits a launch. admission.py decides alike, in the same order.
struct Request {
  Launch given;
  void** arguments;
  cudaStream_t stream;
  bool per_thread;
  Attributes attributes;
  // Only of cudaLaunchKernelExC.
  const cudaLaunchConfig_t* config;
};

bool is_disabled() {
  static int state;
  return is_set(state, "PASSSEARCH_DISABLE");
}

// The guard checks and passes one copy, whatever another thread does to the variable meanwhile.
struct WithFunctor {
  void* arguments[64];
  char bytes[kMaxFunctor];

  void** of(const Variant& variant, void** given) {
    for (size_t index = 0; index < variant.functor_parameter; ++index) arguments[index] = given[index];
    const bool is_known = variant.functor_size <= shared_read(variant.functor->known);
    memcpy(bytes, variant.functor->bytes, variant.functor_size);
    arguments[variant.functor_parameter] = is_known ? bytes : nullptr;
    return arguments;
  }
};

bool takes(Kernel& kernel, Variant& variant, const Request& request, Launch& ours, const char*& why) {
  const Launch& given = request.given;
  if (!variant.fits(request.arguments, ours, why)) return false;
  why = kCluster;
  const unsigned* cluster = request.attributes.cluster;
  const bool is_reshaped = memcmp(&ours.grid, &given.grid, sizeof(dim3)) | memcmp(&ours.block, &given.block, sizeof(dim3));
  if ((cluster[0] | cluster[1] | cluster[2]) > 1 && is_reshaped) return false;
  why = kOrder;
  if (request.attributes.is_programmatic && variant.needs_order) return false;
  why = kDevice;
  Place place;
  if (!find_place(kernel, place)) return false;
  why = kGraph;
  if (!variant.in_graphs && may_be_capturing(request.stream, request.per_thread)) return false;
  why = kDevice;
  return can_run(kernel, variant, place, given, ours) && variant.admits(request.arguments, given, why);
}

cudaError_t launch_as(const void* function, const Launch& ours, const Request& request) {
  if (!request.config) {
    const auto launch = request.per_thread ? cudaLaunchKernel_ptsz : cudaLaunchKernel;
    return launch(function, ours.grid, ours.block, request.arguments, ours.shared, request.stream);
  }
  cudaLaunchConfig_t config = *request.config;
  config.gridDim = ours.grid, config.blockDim = ours.block, config.dynamicSmemBytes = ours.shared;
  return (request.per_thread ? cudaLaunchKernelExC_ptsz : cudaLaunchKernelExC)(&config, function, request.arguments);
}

// Returns why no variant was launched; null if one was.
const char* choose(Kernel& kernel, Request request) {
  if (is_disabled()) return kDisabled;
  if (request.attributes.is_cooperative) return kCooperative;
  if (request.attributes.is_unknown) return kAttribute;
  const char* nearest_miss = kBlock;
  void** const given = request.arguments;
  WithFunctor with_functor;
  for (Variant* variant = kernel.variants; variant != kernel.variants + kernel.variant_count; ++variant) {
    request.arguments = variant->functor ? with_functor.of(*variant, given) : given;
    Launch ours = request.given;
    const char* why = kBlock;
    if (!takes(kernel, *variant, request, ours, why)) {
      // The last variant for a block shape is its most general.
      if (is_logging() && strcmp(why, kBlock)) nearest_miss = why;
    } else if (launch_as(&variant->address, ours, request) == cudaSuccess) {
      if (is_logging()) __atomic_fetch_add(&variant->launches, 1, __ATOMIC_RELAXED);
      return nullptr;
    } else {
      // The original's launch reports whatever is wrong with this one.
      cudaGetLastError();
      return kFailed;
    }
  }
  return nearest_miss;
}

// Returns whether a variant was launched. If not, the caller launches the original.
bool launch_variant(const void* function, const Request& request) {
  Kernel* kernel = find_kernel(function);
  if (!kernel) return false;
  const char* why = choose(*kernel, request);
  if (why && is_logging()) count_refusal(*kernel, why);
  return !why;
}
