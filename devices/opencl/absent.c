// Stands in for the plugin in a build without OpenCL, so that `graft devices` can say why.
#include <graft/plugin.h>

const graft_plugin* graft_plugin_init(const graft_host* host) {
  host->fail(GRAFT_FAILED,
             "it was built without OpenCL: install ocl-icd-opencl-dev, and build again");
  return NULL;
}
