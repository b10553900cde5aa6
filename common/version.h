#pragma once

#define GPUTRACE_VERSION "0.2.0"
