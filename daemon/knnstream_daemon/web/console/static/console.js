// Each page is whole as the server sends it. These modules only make it quicker and safer to work in.

import "./forms.js";
import "./keys.js";
import "./picker.js";
