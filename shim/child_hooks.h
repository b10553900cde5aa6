#pragma once

void child_hooks_start(void);
