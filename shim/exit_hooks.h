#pragma once

void exit_hooks_start(void);
