#include "modelc.h"
