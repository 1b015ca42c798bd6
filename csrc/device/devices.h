// The devices of this machine.
#pragma once

#include "braze/device/tensor.h"

namespace braze {

// 0 where there is no driver or no GPU. A driver that fails to start is an Error.
int cudaDeviceCount();

// The first GPU, or the CPU where there is none.
Device defaultDevice();

// For a GPU, as much of it as this thread's context has.
DeviceInfo infoOf(Device device);

// "NVIDIA H100 80GB HBM3", or the CPU's model.
std::string modelNameOf(Device device);

// Waits for all work on the device, in this thread's context.
void synchronize(Device device);

// Whether work on the stream goes into a graph that somebody is capturing.
bool isCapturing(Device device, Stream stream);

}  // namespace braze
