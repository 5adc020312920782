// The whole SDK. Derive from envbridge::Simulator, and drive it with an envbridge::Client.
#pragma once

#include "envbridge/client.h"
#include "envbridge/policy.h"
#include "envbridge/simulator.h"
