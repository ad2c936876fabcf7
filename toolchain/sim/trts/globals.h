#ifndef CALLFOLD_SIM_GLOBALS_H
#define CALLFOLD_SIM_GLOBALS_H

void sim_run_constructors(void);
void sim_run_destructors(void);

#endif
