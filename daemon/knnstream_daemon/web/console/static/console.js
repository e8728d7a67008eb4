// Each page is whole as the server sends it. These modules only make it quicker to work in.

import "./forms.js";
import "./keys.js";
import "./picker.js";
