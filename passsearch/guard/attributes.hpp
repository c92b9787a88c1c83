// What a launch's attributes mean for a variant. The driver and the runtime number them alike, and the recorder shares this.
struct Attributes {
  bool is_cooperative, is_unknown, is_programmatic;
  unsigned cluster[3];

  template <class Attribute>
  void add(int id, const Attribute& value) {
    switch (id) {
      case CU_LAUNCH_ATTRIBUTE_COOPERATIVE:
        is_cooperative |= value.cooperative != 0;
        break;
      case CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION:
        cluster[0] = value.clusterDim.x, cluster[1] = value.clusterDim.y, cluster[2] = value.clusterDim.z;
        break;
      case CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION:
        is_programmatic |= value.programmaticStreamSerializationAllowed != 0;
        break;
      // These say nothing of the kernel's code or shape.
      case CU_LAUNCH_ATTRIBUTE_IGNORE:
      case CU_LAUNCH_ATTRIBUTE_ACCESS_POLICY_WINDOW:
      case CU_LAUNCH_ATTRIBUTE_SYNCHRONIZATION_POLICY:
      case CU_LAUNCH_ATTRIBUTE_CLUSTER_SCHEDULING_POLICY_PREFERENCE:
      case CU_LAUNCH_ATTRIBUTE_PRIORITY:
      case CU_LAUNCH_ATTRIBUTE_MEM_SYNC_DOMAIN_MAP:
      case CU_LAUNCH_ATTRIBUTE_MEM_SYNC_DOMAIN:
        break;
      default:
        is_unknown = true;
    }
  }
};
