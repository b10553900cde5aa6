#pragma once

#define GPUTRACE_VERSION "0.1.0"
